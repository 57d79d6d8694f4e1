/** The globals that the sandbox replaces, as they were. */
export const real = {
  Date,
  now: Date.now,
  random: Math.random,
  fetch,
  setTimeout,
  clearTimeout,
  setInterval,
  setImmediate,
  queueMicrotask,
  exit: process.exit.bind(process),
};
