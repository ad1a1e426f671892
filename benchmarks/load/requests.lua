-- Posts the lines of a file in turn, with each @ replaced by the next number.
local lines, number, turn = {}, 0, 0
local numbered

function init(arguments)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  for line in io.lines(arguments[1]) do
    numbered = line:find("@")
    lines[#lines + 1] = numbered and line or wrk.format(nil, nil, nil, line)
  end
end

local function next_number()
  number = number + 1
  return number
end

function request()
  turn = turn % #lines + 1
  return numbered and wrk.format(nil, nil, nil, (lines[turn]:gsub("@", next_number))) or lines[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "failures": %d, "median_ms": %f, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
