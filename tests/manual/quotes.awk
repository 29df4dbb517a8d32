# Reads the examples, and then the pages. Each block of C, C++ or Fortran in a page must be a run of lines in one
# example, apart from indentation and empty lines. A line `// ...` in a block stands for any number of lines.

function is_quoted_from(source,    part, at) {
  for (part = 1; part <= parts; ++part) {
    if (!(at = index(source, quoted[part]))) return 0
    source = substr(source, at + length(quoted[part]) - 1)
  }
  return 1
}

function check_block(    file) {
  ++blocks
  for (file in example) if (is_quoted_from("\n" example[file])) return
  printf "%s:%d: no file in examples/ has these lines\n", FILENAME, began
  ++wrong
}

{ sub(/^[ \t]+/, "") }
$0 == "" { next }
FILENAME !~ /\.md$/ { example[FILENAME] = example[FILENAME] $0 "\n"; next }

/^```(c|cpp|c\+\+|cuda|fortran)$/ { began = FNR; quoted[parts = 1] = "\n"; next }
!began { next }
/^```/ { check_block(); began = 0; next }
$0 == "// ..." || $0 == "/* ... */" || $0 == "! ..." { quoted[++parts] = "\n"; next }
{ quoted[parts] = quoted[parts] $0 "\n" }

END {
  printf "%d of %d blocks of code are quoted from examples\n", blocks - wrong, blocks
  exit wrong || !blocks
}
