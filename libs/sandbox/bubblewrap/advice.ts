import { readFileSync } from "node:fs";

function sysctl(name: string): string | undefined {
  try {
    return readFileSync(`/proc/sys/${name.replaceAll(".", "/")}`, "utf8").trim();
  } catch {
    return undefined;
  }
}

/** How to fix a machine on which bubblewrap failed with this output. */
export function adviceFor(failure: string, bwrapPath: string, readSysctl = sysctl): string {
  if (/Unknown option/.test(failure)) return "Install bubblewrap 0.8 or later.";
  if (/could not be watched/.test(failure))
    return "Run as an ordinary user, or give the container CAP_SYS_PTRACE or a cgroup that it may write to.";
  if (readSysctl("kernel.apparmor_restrict_unprivileged_userns") === "1")
    return [
      "AppArmor restricts user namespaces here, as Ubuntu does from 24.04. Allow them for bubblewrap:",
      `  echo 'abi <abi/4.0>, profile dormouse-bwrap "${bwrapPath}" flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/dormouse-bwrap`,
      "  sudo apparmor_parser -r /etc/apparmor.d/dormouse-bwrap",
      "or for every program, until the next boot:",
      "  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
    ].join("\n");
  for (const [name, value] of Object.entries({
    "kernel.unprivileged_userns_clone": 1,
    "user.max_user_namespaces": 15000,
  }))
    if (readSysctl(name) === "0") return `User namespaces are off. Turn them on with: sudo sysctl ${name}=${value}`;
  return "Sandboxes need unprivileged user namespaces. In a Docker container, that takes --security-opt with each of seccomp=unconfined, apparmor=unconfined and systempaths=unconfined.";
}
