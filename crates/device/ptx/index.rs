// Written by `cargo xtask build-kernels`.
&[
    ("scan", include_str!("scan.ptx")),
    ("sort", include_str!("sort.ptx")),
]
