// Seconds from a click to the change in the page that answers it.
async ([button, watched]) => {
  // A person's clicks find the kernel and the page at rest.
  await new Promise((resolve) => setTimeout(resolve, 60 + 20 * Math.random()));
  return new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      resolve((performance.now() - started) / 1000);
    });
    const changes = { subtree: true, childList: true, characterData: true };
    observer.observe(document.querySelector(watched), changes);
    const target = document.querySelector(button);
    const started = performance.now();
    target.click();
  });
};
