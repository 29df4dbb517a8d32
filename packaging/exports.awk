# For `exports`. Reads the public headers, then the other binaries' symbols, then the library's own.
# The headers are as clang-format leaves them: what belongs to a namespace starts in the first column.

function note_names(line, pattern,    name) {
  while (match(line, pattern)) {
    name = substr(line, RSTART, RLENGTH - 1)
    line = substr(line, RSTART + RLENGTH)
    # What follows the name. An empty rest means that the parameters are on the next line.
    declared[scope[depth] name] = declared[scope[depth] name] (line == "" ? "..." : line)
  }
}

function read_header(line,    words, names, count, at) {
  gsub(/"([^"\\]|\\.)*"|'([^'\\]|\\.)'/, "", line)
  sub(/\/\/.*/, "", line)
  gsub(/\[\[[^]]*\]\] */, "", line)
  gsub(/alignas\([^)]*\) */, "", line)
  if (line ~ /^namespace .*\{ *$/) {
    split(line, words, " ")
    count = split(words[2], names, "::")
    scope[depth + 1] = scope[depth]
    opened_at[++depth] = braces
    for (at = 1; at <= count; ++at) {
      scope[depth] = scope[depth] names[at] "::"
      is_namespace[scope[depth]] = 1
    }
  } else if (line ~ /^ *(class|struct) [a-z_0-9]+( |$)/) {
    split(line, words, " ")
    defined[line ~ /^ / ? words[2] : scope[depth] words[2]] = 1
  } else if (line ~ /^[a-z_]/ || line ~ /^ +friend /) {
    note_names(line, "([a-z_0-9]+|operator[^(]+)\\(")
    if (line ~ /^(inline|extern) /) note_names(line, "[a-z_0-9]+[ ;{]")
  }
  braces += gsub(/\{/, "", line) - gsub(/\}/, "", line)
  while (depth > 0 && braces <= opened_at[depth]) --depth
}

# The engine has overloads of some names in the public headers. The class of the first parameter tells them apart.
function is_same_overload(symbol, declarations) {
  if (!match(symbol, /^sidus::detail::[^(]*\(sidus::[a-z_0-9:]+[ ,)*&]/) || index(declarations, "...")) return 1
  symbol = substr(symbol, 1, RLENGTH - 1)
  sub(/.*::/, "", symbol)
  return index(declarations, symbol)
}

function is_declared(symbol,    name, is_type, parts, count, at, prefix) {
  name = symbol
  is_type = sub(/^(typeinfo|typeinfo name|vtable|VTT) for /, "", name)
  sub(/^(guard variable for|non-virtual thunk to|TLS init function for) /, "", name)
  gsub(/\[abi:[^]]*\]/, "", name)
  sub(/\(.*/, "", name)
  sub(/::operator .*/, "::operator", name)
  if (name !~ /^sidus::/ || (name ~ /</ && name !~ /::operator[^:]*$/)) return 0
  count = split(name, parts, "::")
  for (at = 1; at < count && (prefix parts[at] "::") in is_namespace; ++at) prefix = prefix parts[at] "::"
  if (at == count && !is_type) return name in declared && is_same_overload(symbol, declared[name])
  if (!((prefix parts[at]) in defined)) return 0
  while (++at < count + is_type) if (!(parts[at] in defined)) return 0
  return 1
}

BEGIN { depth = braces = 0 }

$1 == "header" { read_header($2) }

$1 == "other" { if ($3 ~ /[Uwv]/) wanted[$2] = 1; else held[$2] = 1 }

$1 == "own" {
  is_inline = $3 == "W"
  is_ours = $2 ~ /^_Z(T[VISTH]|GVZ?|Z)?N[KRO]*5sidus/
  is_variable = $3 !~ /[TWi]/ && $2 !~ /^_ZT[VIST]/
  if ($2 ~ /^_?starpu_/ || (!is_inline && is_declared($4))) {
    public_names = public_names "    " $2 ";\n"
  } else if ($2 ~ /^sidus_/ || ($2 in wanted && (is_ours || $3 !~ /[WVu]/)) || ($2 in held && is_ours && is_variable)) {
    private_names = private_names "    " $2 ";\n"
  }
}

END {
  if (public_names == "") {
    print "exports: found no public symbol" > "/dev/stderr"
    exit 1
  }
  printf "%s {\n  global:\n%s  local: *;\n};\n", public_node, public_names
  if (private_names != "") printf "%s {\n  global:\n%s};\n", private_node, private_names
}
