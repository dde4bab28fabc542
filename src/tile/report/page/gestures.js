// Turns the mouse, fingers and keys on an element into calls of `actions`:
// pan(pixels), zoom(factor, x), hover(event or null), pick(event or null) and showAll().

function listenForGestures(surface, actions) {
  const pressed = new Map(); // each pointer's last x
  let travel = 0;
  const on = (name, listener) => surface.addEventListener(name, listener, { passive: false });
  const spread = (a, b) => Math.max(Math.abs(a - b), 10);

  function drag(event) {
    const [x, last] = [event.offsetX, pressed.get(event.pointerId)];
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    pressed.set(event.pointerId, x);
    travel += Math.abs(x - last);
    if (other === undefined) actions.pan(last - x);
    else actions.zoom(spread(x, other) / spread(last, other), other);
  }

  on("pointerdown", (event) => {
    if (event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, event.offsetX);
    travel = 0;
  });
  on("pointermove", (event) => (pressed.has(event.pointerId) ? drag(event) : actions.hover(event)));
  on("pointerup", (event) => {
    if (pressed.delete(event.pointerId) && travel < 4) actions.pick(event);
  });
  on("pointercancel", (event) => pressed.delete(event.pointerId));
  on("pointerleave", () => actions.hover(null));

  // The plain wheel is left to scroll the page. A touchpad's pinch arrives with Ctrl.
  on("wheel", (event) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey)
      actions.zoom(Math.exp(-Math.max(-40, Math.min(down, 40)) / 100), event.offsetX);
    else if (event.shiftKey || Math.abs(across) > Math.abs(down)) actions.pan(across || down);
    else return;
    event.preventDefault();
  });

  const keys = [
    [["w", "+", "="], () => actions.zoom(1.5)],
    [["s", "-"], () => actions.zoom(1 / 1.5)],
    [["a", "arrowleft"], () => actions.pan(-80)],
    [["d", "arrowright"], () => actions.pan(80)],
    [["0"], () => actions.showAll()],
    [["escape"], () => actions.pick(null)],
  ];
  addEventListener("keydown", (event) => {
    const isMeant = event.target === surface || surface.matches(":hover");
    const action = keys.find(([names]) => names.includes(event.key.toLowerCase()))?.[1];
    if (!isMeant || !action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
