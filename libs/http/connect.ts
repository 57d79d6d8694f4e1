/** How a node connects to the outside, as undici's `connect` option. */
export const CONNECT_OPTIONS = {
  timeout: 10_000,
  // This also makes Node ask `lookup` for a list.
  autoSelectFamily: true,
  // Node gives up on an address after 250 ms if the name has another, which is too soon for a distant host.
  autoSelectFamilyAttemptTimeout: 1000,
};
