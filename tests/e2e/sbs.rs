//! `quadriga sbs`, end to end.
