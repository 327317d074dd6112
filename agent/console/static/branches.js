// Says that a branch is being fetched, until the next page arrives.
const sayFetching = (is) => document.querySelector("#fetching > div")?.toggleAttribute("hidden", !is);

document.addEventListener("submit", () => sayFetching(true));
addEventListener("pageshow", () => sayFetching(false)); // After the Back button too.
