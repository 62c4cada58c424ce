---@param summary {requests: integer, bytes: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self, percent: number): number}
function done(summary, latency)
  local e = summary.errors
  print(string.format("result %d %d %d %d %d %d", summary.requests, summary.bytes,
    e.connect + e.read + e.write + e.status + e.timeout, summary.duration, latency:percentile(50), latency:percentile(99)))
end

---@param args string[] a size makes the requests POSTs
function init(args)
  if args[1] then
    wrk.method, wrk.body = "POST", string.rep("x", tonumber(args[1]))
  end
end
