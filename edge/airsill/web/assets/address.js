// The address holds the view, and the browser's history holds the visitor's place in it.

export const choices = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The address of a view. Empty choices are left out. */
export const address = (chosen) =>
  `#${new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))}`;
/** The address of this view, with some choices changed. */
export const changed = (change) => address({ ...choices(), ...change });
export const replaceAddress = (hash) => history.replaceState(history.state, "", hash);

export const focusLink = (href) =>
  [...document.querySelectorAll("main a")]
    .find((link) => link.getAttribute("href") === href)
    ?.focus({ preventScroll: true });

let shownPage;

/** Once a view is drawn: go back to where it was left, or else to the top of a new page. */
export function takePlace() {
  const { device, view, day } = choices();
  const [before, page] = [shownPage, address({ device, view, day })];
  shownPage = page;
  if (before === page) return;
  scrollTo(0, history.state?.top ?? 0);
  if (before) document.querySelector("h1")?.focus({ preventScroll: true });
  if (history.state?.href) focusLink(history.state.href);
}

function keepPlace({ target }) {
  const href = target.closest?.("a")?.getAttribute("href");
  history.replaceState({ top: scrollY, href }, "");
}

history.scrollRestoration = "manual";
addEventListener("click", (event) => event.target.closest("a") && keepPlace(event));
addEventListener("beforeunload", keepPlace);
