//! `quadriga spectrometer`, end to end.
