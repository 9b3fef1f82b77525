// The Print button of a dashboard's page.

document.addEventListener("click", ({ target }) => target.closest("[data-print]") && print());
