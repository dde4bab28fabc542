// Server-sent events. EventSource would do, if it could POST or send a key.

// Yields the data of each event in a stream of bytes, however the network has cut it up.
export async function* readEvents(stream) {
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let endedInReturn = false;
  let data = [];
  for (let read; !(read = await reader.read()).done; ) {
    const text = endedInReturn ? read.value.replace(/^\n/, "") : read.value;
    endedInReturn = text.endsWith("\r");
    const lines = (unfinished + text).split(/\r\n|\r|\n/);
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) {
        data.push(line.replace(/^data: ?/, ""));
      } else if (line === "" && data.length > 0) {
        yield data.join("\n");
        data = [];
      }
    }
  }
}
