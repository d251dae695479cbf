// Written by `jail enforce`. Makes opencode refuse its tools outside a jail.
import { spawnSync } from "node:child_process";

const REFUSAL = "jail: this process is not inside a jail; start it as: jail -- opencode";
const isInside = () => spawnSync(JAIL_BINARY, ["verify"]).status === 0;

export const RequireJail = async () => {
  // Outside, opencode finds no provider, and its own error doesn't say why.
  if (!isInside()) console.error(REFUSAL);
  return {
    "tool.execute.before": async () => {
      if (!isInside()) throw new Error(REFUSAL);
    },
  };
};
