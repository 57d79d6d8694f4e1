/** The forms of the settings that say what sandboxes are made of. */

import { NAME, NAME_RULE } from "../protocol/address.ts";
import { DRIVERS, type DriverName } from "../protocol/manifest.ts";
import type { Mount } from "../sandbox/driver.ts";
import { type Kind, oneOf } from "./settings-kinds.ts";
import { isObject, objectOf } from "./settings-objects.ts";

export const IMAGE = /^(?!.*\.\.)[A-Za-z0-9][\w.:/@-]{0,511}$/;
export const IMAGE_FORM = 'an image\'s name, as in "python-tools" or "registry.example.com/tools:1.2"';

const isAbsolute = (path: unknown): path is string => typeof path === "string" && /^\/[^\0]*$/.test(path);

export const driver = oneOf(...DRIVERS);

export const drivers: Kind<DriverName[]> = {
  placeholder: "driver,…",
  form: `some of ${DRIVERS.join(", ")}, separated by commas`,
  listed: true,
  parse(value) {
    const names = value.split(",").map((name) => driver.parse(name.trim()));
    return names.every((name) => name !== undefined) ? names : undefined;
  },
};

export const image: Kind<string> = {
  placeholder: "image",
  form: IMAGE_FORM,
  parse: (value) => (IMAGE.test(value) ? value : undefined),
};

export const dockerUrl: Kind<string> = {
  placeholder: "url",
  form: 'a socket, as in "unix:///var/run/docker.sock", or an address, as in "tcp://127.0.0.1:2375"',
  parse: (value) =>
    /^(?:unix:\/\/\/|(?:tcp|https?):\/\/[^/])./.test(value) && URL.canParse(value) ? value : undefined,
};

export const rootFolders = objectOf<string>('{ "python-tools": "/srv/roots/python-tools" }', (name, folder) => {
  if (!IMAGE.test(name)) return `${JSON.stringify(name)} is not ${IMAGE_FORM}`;
  return isAbsolute(folder) ? undefined : `${name} must be an absolute path`;
});

export const mounts = objectOf<Mount>(
  '{ "models": { "source": "/srv/models", "target": "/models" } }',
  (name, mount) => {
    if (!NAME.test(name)) return `a mount's name is ${NAME_RULE}`;
    if (!isObject(mount) || Object.keys(mount).some((field) => field !== "source" && field !== "target"))
      return `${name} must have a source and a target, and nothing else`;
    if (!isAbsolute(mount.source)) return `${name}.source must be an absolute path`;
    return isAbsolute(mount.target) ? undefined : `${name}.target must be an absolute path`;
  },
);
