import { expect, test } from "vitest";
import { adviceFor } from "./advice.ts";

test.each([
  [{ "kernel.apparmor_restrict_unprivileged_userns": "1" }, 'profile dormouse-bwrap "/opt/bwrap"'],
  [{ "kernel.unprivileged_userns_clone": "0" }, "sudo sysctl kernel.unprivileged_userns_clone=1"],
  [{ "user.max_user_namespaces": "0" }, "sudo sysctl user.max_user_namespaces="],
  [{}, "--security-opt"],
])("names the fix for a machine with %j", (sysctls, fix) => {
  expect(adviceFor("bwrap: setting up uid map: Permission denied", "/opt/bwrap", (name) => sysctls[name])).toContain(
    fix,
  );
});
