// Who is signed in.

import { call, get, Problem } from "./api.js";

const sessionPath = "/console/api/session";

/**
 * @typedef {object} User
 * @property {string} name
 * @property {string} role The highest role on any hub.
 * @property {Record<string, string>} [roles] The role on each hub. An older replica does not say.
 * @property {boolean} [limited] Whether the highest role is only for named hubs.
 * @property {boolean} [person] False for a static token.
 */

/**
 * @typedef {object} Ways
 * @property {string} [login] Where a sign-in through the provider starts.
 * @property {string} [provider]
 * @property {boolean} [kubernetes] Whether a hub's tokens are taken.
 * @property {boolean} [hubSession] Whether this browser's session rests on such a token.
 * @property {string} [notice] Why the latest sign-in failed.
 */

export const session = {
  /** @type {User|null} */
  user: null,
  /** @type {string|null} Why the session that the browser has is of no use. */
  refusal: null,
  /** Whether the refusal may pass by itself, as the hub that checks the session is away. */
  unchecked: false,
  async check() {
    try {
      this.user = await get(sessionPath);
      [this.refusal, this.unchecked] = [null, false];
    } catch (error) {
      // Someone who has lost their role, or whose hub is away, needs the sign-in page to get in another way.
      const useless = error.status === 403 || (error.status === 503 && !this.user && (await this.ways().catch(() => ({}))).hubSession);
      [this.refusal, this.unchecked] = useless ? [error.message, error.passing] : [null, false];
      throw useless ? new Problem(401, error.message) : error;
    }
  },
  /** @returns {Promise<Ways>} */
  ways: () => get("/console/api/sign-in"),
  /** @param {string} token */
  async signIn(token) {
    if (/[^ -~]/.test(token)) throw new Problem(401, "not a token");
    await call("POST", sessionPath, { headers: { Authorization: `Bearer ${token}` } });
  },
  signOut: () => call("DELETE", sessionPath),
  /** @returns {string} The user's role, and where they have it if they have a lower one elsewhere. */
  get standing() {
    const { role, roles = {} } = this.user;
    const hubs = Object.keys(roles).filter((hub) => roles[hub] === role);
    if (!hubs.length || hubs.length === Object.keys(roles).length) return role;
    return `${role} on ${hubs.length > 2 ? `${hubs.length} hubs` : hubs.join(" and ")}`;
  },
};

/**
 * Says whether the user may steer on a hub, or without one on any. It only decides what to offer.
 * @param {string} [hub]
 * @returns {boolean}
 */
export function maySteer(hub) {
  const { role, roles } = session.user;
  return (hub && roles ? roles[hub] : role) === "admin";
}
