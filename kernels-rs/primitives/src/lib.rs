//! Scan, sort and compaction kernels that Quadriga's engines share.
