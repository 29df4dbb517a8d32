// Empty. See unity_filler in the top meson.build.
