// The map of each memory, with a table of its buffers.

const BUFFER_COLOURS = ["load", "vector", "matrix", "move", "store", "scalar"];
const MOST_SLOTS = 64; // more are drawn as one block

const endOf = (buffer) => buffer.address + buffer.slot_bytes * buffer.slots;
const overlap = (a, b) => a !== b && a.address < endOf(b) && b.address < endOf(a);

function showMemories(report) {
  for (const [name, memory] of Object.entries(report.memories)) {
    const buffers = report.buffers.filter((buffer) => buffer.memory === name);
    buffers.sort((a, b) => a.address - b.address || endOf(b) - endOf(a));
    if (buffers.length) byId("memories").append(memoryPanel(name, memory, buffers));
  }
  if (!report.buffers.length) byId("memories").append(element("p", "The program has no buffers."));
}

function memoryPanel(name, { used_bytes: used, capacity_bytes: capacity }, buffers) {
  // The workspace's limit is far beyond any use, and so is left out.
  const isBounded = name !== "gm" || used > capacity;
  const extent = Math.max(used, isBounded ? capacity : 1);
  const usage = isBounded ? `${size(used)} of ${size(capacity)}` : size(used);
  const title = element("strong", name === "gm" ? "Workspace in GM" : name.toUpperCase());
  const map = memoryMap(buffers, extent);
  if (used > capacity) {
    for (const lane of map.children) lane.append(placed(element("div.limit"), capacity / extent));
  }
  return element(
    "div.memory",
    element("p", title, " ", element(used > capacity ? "span.caution" : "span.faint", usage)),
    map,
    element("div.scale", ...[0, 0.5, 1].map((share) => element("span", size(share * extent)))),
    element("details", element("summary", counted(buffers.length, "buffer")), bufferTable(buffers)),
  );
}

function placed(box, left, width = 0) {
  box.style.left = `${100 * left}%`;
  box.style.width = `${100 * width}%`;
  return box;
}

// Each buffer goes into the first lane in which its bytes are free.
function memoryMap(buffers, extent) {
  const map = element("div.map");
  const laneEnds = [];
  const boxes = new Map();
  function light(lit) {
    map.classList.toggle("pointed", lit.length > 0);
    for (const box of map.querySelectorAll(".lit")) box.classList.remove("lit");
    for (const box of lit.flatMap((buffer) => boxes.get(buffer))) box.classList.add("lit");
  }
  buffers.forEach((buffer, index) => {
    let lane = laneEnds.findIndex((end) => end <= buffer.address);
    if (lane < 0) lane = map.children.length;
    if (lane === map.children.length) map.append(element("div.lane"));
    laneEnds[lane] = endOf(buffer);
    boxes.set(buffer, slotBoxes(buffer, extent, BUFFER_COLOURS[index % BUFFER_COLOURS.length]));
    for (const box of boxes.get(buffer)) {
      box.onpointerenter = box.onpointermove = (event) => {
        const sharing = buffers.filter((other) => overlap(buffer, other));
        light([buffer, ...sharing]);
        showTip(event, describeBuffer(buffer, sharing));
      };
      box.onpointerleave = () => {
        light([]);
        hideTip();
      };
      map.children[lane].append(box);
    }
  });
  return map;
}

function slotBoxes(buffer, extent, colour) {
  const length = buffer.slots > MOST_SLOTS ? 1 : buffer.slots;
  const width = (endOf(buffer) - buffer.address) / length / extent;
  return Array.from({ length }, (_, slot) => {
    const label = slot ? `slot ${slot}` : `${buffer.type} ${shortPlace(buffer.place)}`;
    const box = element(`div.slot.${colour}`, width > 0.03 ? label : "");
    return placed(box, buffer.address / extent + slot * width, width);
  });
}

function listPlaces(buffers) {
  const places = [...new Set(buffers.map((buffer) => shortPlace(buffer.place)))];
  return places.slice(0, 4).join(", ") + (places.length > 4 ? ` and ${places.length - 4} more` : "");
}

function describeBuffer(buffer, sharing) {
  return [
    element("strong", buffer.type),
    element("code", fullPlace(buffer.place)),
    `${counted(buffer.slots, "slot")} of ${size(buffer.slot_bytes)}`,
    `Bytes ${count(buffer.address)} to ${count(endOf(buffer))}`,
    ...(sharing.length ? [element("span.faint", `Shares bytes with ${listPlaces(sharing)}`)] : []),
  ];
}

function bufferTable(buffers) {
  const row = (tag, numbers, texts) =>
    element(
      "tr",
      ...numbers.map((number) => element(`${tag}.number`, number)),
      ...texts.map((text) => element(tag, text)),
    );
  const head = row("th", ["Address", "Slots", "Slot size"], ["Type", "Source", "Shares bytes with"]);
  const rows = buffers.map((buffer) => {
    const sharing = listPlaces(buffers.filter((other) => overlap(buffer, other)));
    return row(
      "td",
      [count(buffer.address), count(buffer.slots), size(buffer.slot_bytes)],
      [element("code", buffer.type), placeCode(buffer.place), element("code.faint", sharing)],
    );
  });
  return element("div.scroll", element("table", element("thead", head), element("tbody", ...rows)));
}
