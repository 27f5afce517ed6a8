// The server's messages are written for the command line. Where the console has a button, they name no command.

const steps = { approve: "an approval", retry: "a retry", skip: "a skip", resume: "resuming" };

/**
 * Returns a message in the console's words.
 * @param {string} [message]
 * @returns {string}
 */
export const worded = (message = "") => message.replace(/"sexton (approve|retry|skip|resume)(?: [a-z2-7]{14})?"/g, (_, verb) => steps[verb]);
