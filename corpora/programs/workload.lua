-- About a second of calls, tables, strings and garbage, to time the interpreter with.
local function fibonacci(n) if n < 2 then return n end return fibonacci(n - 1) + fibonacci(n - 2) end
local total = fibonacci(32)
for round = 1, 40 do
  local numbers, words = {}, {}
  for index = 1, 20000 do numbers[index] = (index * 7919 + round) % 10007 end
  table.sort(numbers)
  for index = 1, 20000 do words[index] = string.format("%d:%x", numbers[index], index) end
  total = total + #table.concat(words):gsub("%d+", "n")
end
print(total)
