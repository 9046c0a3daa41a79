//! GPU devices, memory, streams and typed kernel launches for Quadriga.
