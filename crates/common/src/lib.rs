//! Output files, NumPy arrays and progress reports for Quadriga's engines.
