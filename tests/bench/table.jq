# From results.json to Markdown.

def short: if . >= 100 then round elif . >= 10 then (. * 10 | round) / 10 else (. * 100 | round) / 100 end;
def spread: "\(.median | short) (\(.min | short)–\(.max | short))";
def named: if contains("|") then "best of \(split("|") | join(", "))" else . end;

[.figures[] | select(.row | startswith("efficiency") | not)] as $figures
| .machine, "",
  "| Benchmark | Unit | Median (range) |", "|---|---|---|",
  (reduce $figures[].row as $row ([]; if .[-1] == $row then . else . + [$row] end) | .[] as $row
   | [$figures[] | select(.row == $row)]
   | "| \($row) | \(.[0].unit) | \(map("\(.name) \(spread)") | join("; ")) |"),
  "", "| Benchmark | Ratio | Median (range) | Target | |", "|---|---|--:|--:|---|",
  (.ratios[]
   | (if .below == "1" then "" elif .row_below != .row then " / \(.row_below)" else " / \(.below | named)" end) as $below
   | "| \(.row) | \(.above | named)\($below) | \(spread) | \(.target | sub("<="; "≤ ") | sub(">="; "≥ ")) | \(if .met then "met" else "**missed**" end) |")
