// Written by `cargo xtask build-kernels`.
&[
    ("generate", include_str!("generate.ptx")),
    ("listed", include_str!("listed.ptx")),
    ("lean_on_chip", include_str!("lean_on_chip.ptx")),
    ("lean_off_chip", include_str!("lean_off_chip.ptx")),
    ("traced_on_chip", include_str!("traced_on_chip.ptx")),
    ("full_on_chip", include_str!("full_on_chip.ptx")),
    ("full_off_chip", include_str!("full_off_chip.ptx")),
]
