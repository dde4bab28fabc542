// Numbers, places and pipes as people read them.

const COLOUR_OF_PIPE = {
  S: "scalar",
  MTE2: "load",
  MTE1: "move",
  M: "matrix",
  V: "vector",
  FIX: "store",
  MTE3: "store",
};

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

const count = (n) => WHOLE.format(n);
const counted = (n, noun) => `${count(n)} ${noun}${Math.round(n) === 1 ? "" : "s"}`;
const percent = (share) => `${count(100 * share)}%`;

function micros(us) {
  if (us >= 10000) return `${SHORT.format(us / 1000)} ms`;
  return us < 1 ? `${SHORT.format(us * 1000)} ns` : `${SHORT.format(us)} µs`;
}

function size(bytes) {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${SHORT.format(bytes / 1024 ** unit)} ${units[unit]}`;
}

// The file's name without its folders, and the line.
function shortPlace({ file, line, program_line }) {
  return file === null ? `line ${line || program_line}` : `${file.split("/").at(-1)}:${line}`;
}

function fullPlace(place) {
  if (place.file === null) return shortPlace(place);
  const inProgram = place.line === place.program_line ? "" : ` (program line ${place.program_line})`;
  return `${place.file}:${place.line}${inProgram}`;
}

function placeCode(place) {
  const code = element("code.faint", shortPlace(place));
  code.title = fullPlace(place);
  return code;
}

const swatch = (pipe) => element(`i.${COLOUR_OF_PIPE[pipe] ?? "scalar"}`);
