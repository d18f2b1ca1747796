// The token form. It stands at the top of <main> until the server has accepted a token.

import { element } from "./dom.js";

// `check(token)` rejects with a ServerError unless the token is right. Gives the accepted token.
export function askForToken(reason, check) {
  const input = element("input", { id: "token", type: "password", autocomplete: "off", required: "" });
  const problem = element("p", { class: "problem", role: "alert" });
  const form = element(
    "form",
    { id: "login", class: "card" },
    element("p", {}, element("strong", {}, reason), " It is the secret that the server was started with."),
    element("div", { class: "controls" }, element("label", { for: "token" }, "Token"), input, element("button", { class: "primary" }, "Continue")),
    problem,
  );
  document.querySelector("main").prepend(form);
  input.focus();

  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      const token = input.value.trim();
      problem.textContent = await problemWith(token, check);
      if (problem.textContent) return input.select();
      form.remove();
      resolve(token);
    });
  });
}

async function problemWith(token, check) {
  // A browser refuses to send most other characters in a header, and no server has them in its token.
  const [foreign] = token.match(/[^ -~]/u) ?? [];
  if (foreign) return `That is not the server's token: it contains “${foreign}”, and a token has only ASCII characters.`;
  try {
    await check(token);
    return "";
  } catch (error) {
    return error.status === 401 ? "That is not the server's token." : error.message;
  }
}
