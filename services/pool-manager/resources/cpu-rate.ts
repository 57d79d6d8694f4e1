/** Turns CPU time so far into the cores in use since the last reading. */
export class CpuRate {
  #at = performance.now();
  #cpuMs: number;

  constructor(cpuMs = 0) {
    this.#cpuMs = cpuMs;
  }

  read(cpuMs: number): number {
    const now = performance.now();
    const cores = Math.max(0, cpuMs - this.#cpuMs) / Math.max(1, now - this.#at);
    this.#at = now;
    this.#cpuMs = cpuMs;
    return Math.round(cores * 100) / 100;
  }
}
