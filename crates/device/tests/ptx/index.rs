// Written by `cargo xtask build-kernels`.
&[
    ("conformance", include_str!("conformance.ptx")),
]
