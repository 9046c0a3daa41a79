//! `quadriga coalescence`, end to end.
