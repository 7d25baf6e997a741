// Sending a form, with a refusal shown beside the field that it is about.

import { report } from "./api.js";
import { complain } from "./dom.js";
import { sentence } from "./format.js";

// The API's words for a fault, where they are not a user's.
const PLAIN = new Map([["budget", "Give a time of 5 seconds or more, such as 90s, 30m or 2h."]]);

/** A form's `onsubmit`. It gives `send` the values of `inputs`, which are keyed as the API is. */
export function submission(inputs, submit, send) {
  return async (event) => {
    event.preventDefault();
    submit.disabled = true;
    const values = Object.entries(inputs).map(([key, input]) => [key, input.value.trim() || null]);
    await send(Object.fromEntries(values)).then(
      () => report(),
      (error) => blame(inputs, error) || report(error),
    );
    submit.disabled = false;
  };
}

function blame(inputs, { status, message }) {
  if (status !== 400) return false;
  const [, key, text] = message.match(/^The body is refused: (\w+): (.*)/s) ?? [];
  const isNamed = (input) => input.type === "text" && message.includes(input.value.trim());
  const control = inputs[key] ?? (/\bname\b/.test(message) && Object.values(inputs).find(isNamed));
  if (control) complain(control, PLAIN.get(key) ?? sentence(text ?? message));
  return Boolean(control);
}
