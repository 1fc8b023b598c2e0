-- What a spec's Lua sees: rpm's API, and stand-ins for all that would touch the machine.
-- `ask` puts a question to the macro expander; `go_on` fails once nobody waits for the result.
local ask, go_on, fixed_time = ...
local concat, pack, unpack, sort = table.concat, table.pack, table.unpack, table.sort
local load_any, date = load, os.date

local function text(value)
  return type(value) == "number" and tostring(value) or value
end

local function joined(separator, ...)
  local values = pack(...)
  for i = 1, values.n do values[i] = tostring(values[i]) end
  return concat(values, separator, 1, values.n)
end

-- The base library

local output = {}
function print(...) output[#output + 1] = joined("\t", ...) end

-- Compiled chunks can corrupt the interpreter.
function load(chunk, name, _, ...) return load_any(chunk, name, "t", ...) end
string.dump, dofile, loadfile = nil, nil, nil

function require(name)
  return _G[name] or error("module '" .. name .. "' not found: a spec's Lua cannot load files", 2)
end

local function after_go_on(...)
  go_on()
  return ...
end
for library, names in pairs({ [_G] = { "pcall", "xpcall" }, [coroutine] = { "resume" } }) do
  for _, name in ipairs(names) do
    local catch = library[name]
    library[name] = function(...) return after_go_on(catch(...)) end
  end
end

-- Lua's own order and random numbers differ from run to run.
math.randomseed(0)
local unordered_pairs = pairs
function pairs(t)
  if type(t) ~= "table" or getmetatable(t) then return unordered_pairs(t) end
  local keys, i = {}, 0
  for key in next, t do keys[#keys + 1] = key end
  sort(keys, function(a, b)
    if type(a) ~= type(b) then return type(a) < type(b) end
    if type(a) == "number" or type(a) == "string" then return a < b end
    return tostring(a) < tostring(b)
  end)
  return function()
    repeat i = i + 1 until keys[i] == nil or t[keys[i]] ~= nil
    if keys[i] ~= nil then return keys[i], t[keys[i]] end
  end, t, nil
end

-- Macros

macros = setmetatable({}, {
  __index = function(_, name)
    local kind = ask("kind", text(name))
    if kind == "parametric" then
      return function(arguments) return ask("call", name, arguments) end
    end
    return kind and ask("call", text(name), nil)
  end,
  __newindex = function(_, name, body)
    if body == nil then ask("undefine", name) else ask("set", name, tostring(body)) end
  end,
})

local file_tables = { sources = true, patches = true, source_nums = true, patch_nums = true }
setmetatable(_G, { __index = function(_, name) return file_tables[name] and ask("files", name) end })

rpm = {}
function rpm.expand(source) return ask("expand", text(source)) end
function rpm.define(definition) ask("define", definition) end
function rpm.undefine(name) ask("undefine", name) end
function rpm.load(path) ask("call", "load", { path }) end
function rpm.isdefined(name)
  local kind = ask("kind", name)
  return kind ~= nil, kind == "parametric"
end

function rpm.splitargs(line)
  local words, word, quoted = {}, nil, false
  for c in (line .. " "):gmatch(".") do
    if c == "\31" then
      quoted, word = not quoted, word or ""
    elseif quoted or not c:find("[ \t]") then
      word = (word or "") .. c
    elseif word then
      words[#words + 1], word = word, nil
    end
  end
  return words
end

function rpm.unsplitargs(words)
  local marked = {}
  for i, word in ipairs(words) do marked[i] = "\31" .. word .. "\31" end
  return concat(marked, " ")
end

-- Versions

function rpm.vercmp(a, b) return ask("compare", tostring(a), tostring(b)) end

local version = {
  __tostring = function(self) return (self.e and self.e .. ":" or "") .. self.v .. (self.r and "-" .. self.r or "") end,
  __eq = function(a, b) return rpm.vercmp(a, b) == 0 end,
  __lt = function(a, b) return rpm.vercmp(a, b) < 0 end,
  __le = function(a, b) return rpm.vercmp(a, b) <= 0 end,
}

function rpm.ver(e, v, r)
  if v == nil then
    local whole = tostring(e)
    e, v = whole:match("^(%d+):(.*)")
    v = v or whole
    local before, after = v:match("(.*)%-(.*)")
    v, r = before or v, after
  end
  return setmetatable({ e = text(e), v = text(v), r = text(r) }, version)
end

-- Base 64

local digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

function rpm.b64encode(data, width)
  local encoded = data:gsub("..?.?", function(group)
    local bits, out = string.unpack(">I3", group .. "\0\0"), ""
    for i = 0, #group do
      local digit = (bits >> (18 - 6 * i) & 63) + 1
      out = out .. digits:sub(digit, digit)
    end
    return out .. ("="):rep(3 - #group)
  end)
  width = (width and width >= 0 and width or 64) // 4 * 4
  if width == 0 then return encoded end
  return (encoded:gsub("." .. (".?"):rep(width - 1), "%0\n"))
end

function rpm.b64decode(encoded)
  encoded = encoded:gsub("[%s=]", "")
  if encoded:find("[^%w+/]") then return nil end
  return (encoded:gsub("..?.?.?", function(group)
    local bits = 0
    for i = 1, #group do bits = bits | (digits:find(group:sub(i, i), 1, true) - 1) << (24 - 6 * i) end
    return string.pack(">I3", bits):sub(1, #group - 1)
  end))
end

-- The machine: a fixed clock and environment, and files and commands only as `%(…)` has them

local function quoted(word) return ask("call", "shescape", { text(word) }) end
local function missing(path) return nil, tostring(path) .. ": No such file or directory", 2 end
local function read_only(path) return nil, tostring(path) .. ": Read-only file system", 30 end
-- What a command prints about a path, or nothing if it fails.
local function inspect(command, path) return ask("run", command .. " " .. quoted(path)) end
local function split(names)
  local list = {}
  for name in names:gmatch("[^\n]+") do list[#list + 1] = name end
  return list
end
local function getenv(name)
  local value = ask("call", "getenv", { name })
  return value ~= "" and value or nil
end
local function execute(command)
  local status = tonumber(ask("shell", "(" .. command .. "\n) >/dev/null; echo $?"))
  return status == 0 or nil, "exit", status
end

local function time(t)
  if not t then return fixed_time end
  -- Years start in March here, so that the leap day comes last.
  local months = t.year * 12 + t.month - 3
  local year = months // 12
  local days = year * 365 + year // 4 - year // 100 + year // 400 + (months % 12 * 153 + 2) // 5 + t.day - 719469
  return ((days * 24 + (t.hour or 12)) * 60 + (t.min or 0)) * 60 + (t.sec or 0)
end

os = {
  clock = function() return 0 end,
  date = function(format, when) return date((format or "%c"):gsub("^!?", "!"), when or fixed_time) end,
  difftime = os.difftime,
  execute = execute,
  getenv = getenv,
  remove = read_only,
  rename = read_only,
  time = time,
}

local terminal = { flush = function() end }
function terminal.write(self, ...)
  ask("call", "echo", { joined("", ...) })
  return self
end

local function stream(content, status)
  local file, at = {}, 1
  local function read(format)
    local how = type(format) == "number" and format or tostring(format or "l"):match("[alLn]")
    if at > #content and how ~= "a" then return nil end
    local taken = how == "a" and content:sub(at)
      or how == "n" and content:match("^%s*[%w.+-]*", at)
      or type(how) == "number" and content:sub(at, at + how - 1)
      or content:match("^[^\n]*\n?", at)
    at = at + #taken
    if how == "n" then return tonumber(taken) end
    return how == "l" and taken:match("^[^\n]*") or taken
  end
  function file.read(_, format, ...)
    if ... then return read(format), file:read(...) end
    return read(format)
  end
  function file.lines(_, format) return function() return read(format) end end
  function file.seek(_, from, offset)
    at = ({ set = 1, cur = at, ["end"] = #content + 1 })[from or "cur"] + (offset or 0)
    return at - 1
  end
  function file.close() return status == 0 or nil, "exit", status end
  return setmetatable(file, { __close = file.close })
end

local function popen(command)
  local printed, status = ask("shell", "(" .. command .. "\n); echo .$?"):match("^(.*)%.(%d+)$")
  return stream(printed, tonumber(status))
end

local function open(path, mode)
  if (mode or "r"):find("^r[^+]*$") == nil then return read_only(path) end
  if not inspect("test -r", path) then return missing(path) end
  -- Most files are opened only to see that they are there, and may be large.
  local file
  return setmetatable({ close = function() return true end }, {
    __close = function() end,
    __index = function(_, method)
      file = file or stream(inspect("cat --", path) or "", 0)
      return file[method]
    end,
  })
end

io = {
  close = function(file) return file:close() end,
  flush = terminal.flush,
  lines = function(path, format) return assert(open(path)):lines(format) end,
  open = open,
  popen = popen,
  stderr = terminal,
  stdout = terminal,
  write = function(...) return terminal:write(...) end,
}

function rpm.open(path, mode)
  local file = assert(open(path, mode))
  return { close = file.close, read = function(_, size) return file:read(size or "a") end }
end

function rpm.glob(pattern, flags)
  local found = inspect("list() { IFS=; ls -d -- $1; }; list", pattern)
  if found then return split(found) end
  if flags and flags:find("c") then return { pattern } end
  return missing(pattern)
end

function rpm.execute(...)
  local done, _, status = execute(ask("call", "shescape", { ... }))
  if done then return 0 end
  return nil, "exit code", status
end

posix = {
  getcwd = function() return "/tmp" end,
  getenv = getenv,
  uname = function(format)
    local fields = { s = "Linux", n = "localhost", r = "6.1.0", v = "0", m = "x86_64", ["%"] = "%" }
    return ((format or "%s %n %r %v %m"):gsub("%%(.)", fields))
  end,
}
for name in ("chdir chmod chown link mkdir rmdir symlink unlink utime"):gmatch("%S+") do
  posix[name] = read_only
end

function posix.access(path, mode)
  local tests = (mode or "f"):gsub("f", "e"):gsub("%S", " -a -%0 " .. quoted(path):gsub("%%", "%%%%"))
  if ask("run", "test 1" .. tests) then return 0 end
  return missing(path)
end

function posix.dir(path)
  local names = inspect("ls -a --", (path or ".") .. "/")
  if names then return split(names) end
  return missing(path)
end

function posix.files(path)
  local names, problem, code = posix.dir(path)
  if not names then return nil, problem, code end
  return function() return table.remove(names, 1) end
end

function posix.readlink(path)
  local target = inspect("readlink -n --", path)
  if target then return target end
  return missing(path)
end

local kinds = { ["-"] = "regular", d = "directory", l = "link", c = "character device", p = "fifo" }

function posix.stat(path, field)
  local line = inspect("stat -c '%A %a %s' --", path)
  if not line then return missing(path) end
  local kind, mode, bits, size = line:match("(.)(%S+) (%d+) (%d+)")
  -- The rest would tell of the store's disk.
  local status = { dev = 0, ino = 0, nlink = 1, uid = 0, gid = 0, atime = 0, mtime = 0, ctime = 0 }
  status.type, status.mode, status._mode = kinds[kind] or "?", mode, tonumber(bits, 8)
  status.size = kind == "d" and 0 or tonumber(size)
  return field and status[field] or status
end

-- What the expander calls

local entries = {}

local function compile(code)
  local chunk, problem = load_any(code, "=lua", "t")
  return chunk or error(problem, 0)
end

function entries.check(code) compile(code) end

function entries.run(code, options, arguments)
  local opt = {}
  for i = 1, #options, 2 do opt[options[i]] = options[i + 1] end
  local outer, own = output, {}
  local _ <close> = setmetatable({}, { __close = function() output = outer end })
  output = own
  print(compile("local opt, arg = ...; " .. code)(opt, arguments))
  return concat(own)
end

function entries.call(name, arguments)
  local found = _G
  for part in name:gmatch("[^.]+") do found = found[part] end
  return (found(unpack(arguments)))
end

return entries
