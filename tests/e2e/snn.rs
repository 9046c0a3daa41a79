//! `quadriga snn`, end to end.
