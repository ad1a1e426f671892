-- Posts the JSON in a file, with each @ replaced by the next of the numbers that follow `first`.
local template, number, fixed

function init(arguments)
  template = io.open(arguments[1]):read("*a")
  number = tonumber(arguments[2])
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  if not template:find("@") then fixed = wrk.format(nil, nil, nil, template) end
end

local function next_number()
  number = number + 1
  return number
end

function request()
  return fixed or wrk.format(nil, nil, nil, (template:gsub("@", next_number)))
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "failures": %d, "median_ms": %f, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
