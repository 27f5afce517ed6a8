// Who is signed in.

import { call, get, Problem } from "./api.js";

const sessionPath = "/console/api/session";

export const session = {
  user: null,
  async check() {
    this.user = await get(sessionPath);
  },
  async signIn(token) {
    if (/[^ -~]/.test(token)) throw new Problem(401, "not a token");
    await call("POST", sessionPath, { headers: { Authorization: `Bearer ${token}` } });
  },
  signOut: () => call("DELETE", sessionPath),
};

/**
 * Says whether the user may steer on a hub, or without one on any. It only decides what to offer.
 * @param {string} [hub]
 * @returns {boolean}
 */
export const maySteer = (hub) => session.user.role === "admin";
