// Written by `cargo xtask build-kernels`.
&[
    ("census", include_str!("census.ptx")),
    ("auto", include_str!("auto.ptx")),
    ("auto_mixed", include_str!("auto_mixed.ptx")),
    ("auto_normal", include_str!("auto_normal.ptx")),
    ("auto_plane", include_str!("auto_plane.ptx")),
    ("auto_terrain", include_str!("auto_terrain.ptx")),
    ("independent", include_str!("independent.ptx")),
    ("independent_mixed", include_str!("independent_mixed.ptx")),
    ("independent_normal", include_str!("independent_normal.ptx")),
    ("independent_plane", include_str!("independent_plane.ptx")),
    ("independent_terrain", include_str!("independent_terrain.ptx")),
]
