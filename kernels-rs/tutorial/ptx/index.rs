// Written by `cargo xtask build-kernels`.
&[
    ("histogram", include_str!("histogram.ptx")),
]
