// The least that a widget can do: a click goes to the kernel, and a number comes back.
export default {
  render({ model, el }) {
    const button = Object.assign(document.createElement("button"), { id: "bare", textContent: 0 });
    button.onclick = () => model.send({});
    model.on("change:clicks", () => {
      button.textContent = model.get("clicks");
    });
    el.append(button);
  },
};
