// Written by `cargo xtask build-kernels`.
&[
    ("support", include_str!("support.ptx")),
    ("power_short", include_str!("power_short.ptx")),
    ("power_1024", include_str!("power_1024.ptx")),
    ("power_2048", include_str!("power_2048.ptx")),
    ("power_4096", include_str!("power_4096.ptx")),
    ("power_8192", include_str!("power_8192.ptx")),
    ("stokes", include_str!("stokes.ptx")),
    ("group_samples", include_str!("group_samples.ptx")),
    ("group_memory", include_str!("group_memory.ptx")),
    ("group_small", include_str!("group_small.ptx")),
    ("group_stokes", include_str!("group_stokes.ptx")),
    ("columns", include_str!("columns.ptx")),
]
