# From the lines that `run` records to results.json. A ratio is taken within each turn, and then summed up.

def spread: sort | {median: .[(length - 1) / 2 | floor], min: .[0], max: .[-1]};

[inputs | split("\t")] as $lines
| [$lines[] | select(.[0] == "figure") | {row: .[1], name: .[2], run: .[3], value: (.[4] | tonumber), unit: .[5]}] as $figures
| def best($row; $names; $run):
    if $names == "1" then 1
    else [$figures[] | select(.row == $row and .run == $run and (.name | IN($names | split("|")[]))) | .value] | min
    end;
  {
    version: 1,
    machine: first($lines[] | select(.[0] == "machine") | .[1]),
    figures: [
      $figures[] | select(.run == "1") | . as {$row, $name, $unit}
      | [$figures[] | select(.row == $row and .name == $name) | .value]
      | {$row, $name, $unit, runs: .} + spread
    ],
    ratios: [
      $lines[] | select(.[0] == "ratio") | . as [$kind, $row, $above, $below, $target, $row_below]
      | [$figures | map(.run) | unique[] | [best($row; $above; .), best($row_below; $below; .)]
         | select(.[0] != null and .[1] != null and .[1] > 0) | .[0] / .[1]]
      | select(length > 0)
      | {$row, $above, $below, $row_below, $target} + spread
      | .met = (($target[2:] | tonumber) as $bound | if $target[0:1] == "<" then .median <= $bound else .median >= $bound end)
    ],
  }
