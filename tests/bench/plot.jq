# From results.json to a plot of efficiency against task length, on a logarithmic axis.

def x: 60 + 50 * (. / 125 | log2) | round;
def y: 300 - 2.6 * . | round;
def text($x; $y; $more): "<text x=\"\($x)\" y=\"\($y)\" \($more)>\(@html)</text>";

["#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#555555"] as $colours
| [.figures[] | select(.row | startswith("efficiency")) | {name, median, length: (.row | split(" ")[2] | tonumber)}] as $points
| "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 700 350\" font-family=\"sans-serif\" font-size=\"12\">",
  "<rect width=\"700\" height=\"350\" fill=\"white\"/>",
  ("Stencil: the share of the workers' time spent in tasks. \(.machine)" | text(60; 22; "")),
  (range(0; 101; 25) as $share
   | "<path d=\"M60 \($share | y)H560\" stroke=\"#ddd\"/>", ("\($share)%" | text(52; ($share | y) + 4; "text-anchor=\"end\""))),
  ($points | map(.length) | unique[] as $length | "\($length / 1000)" | text($length | x; 318; "text-anchor=\"middle\"")),
  ("task length, µs" | text(310; 340; "text-anchor=\"middle\"")),
  ([$points[] | select(.length == $points[0].length) | .name] | to_entries[] as {key: $index, value: $name}
   | "<polyline fill=\"none\" stroke-width=\"2\" stroke=\"\($colours[$index])\" points=\"\([$points[] | select(.name == $name) | "\(.length | x),\(.median | y)"] | join(" "))\"/>",
     ($name | text(575; 50 + 20 * $index; "fill=\"\($colours[$index])\" font-weight=\"bold\""))),
  "</svg>"
