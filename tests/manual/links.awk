# Reads the pages. Each link within the project must name a file, and a heading if it has a #.

/^ *```/ { in_code = !in_code }
in_code { next }

/^#+ / {
  anchor = tolower($0)
  sub(/^#+ /, "", anchor)
  gsub(/[^a-z0-9_ -]/, "", anchor)
  gsub(/ /, "-", anchor)
  headings[FILENAME "#" anchor] = 1
}

{
  for (rest = $0; match(rest, /\]\([^): ]+\)/); rest = substr(rest, RSTART + RLENGTH)) {
    target = substr(rest, RSTART + 2, RLENGTH - 3)
    folder = FILENAME
    if (target !~ /^#/) sub(/[^\/]*$/, "", folder)
    target = folder target
    sub(/^docs\/\.\.\//, "", target)
    links[target] = FILENAME ":" FNR
  }
}

END {
  for (target in links) {
    ++count
    if (target ~ /#/ ? target in headings : system("test -e '" target "'") == 0) continue
    printf "%s: there is no %s\n", links[target], target
    ++wrong
  }
  printf "%d of %d links lead somewhere\n", count - wrong, count
  exit wrong || !count
}
