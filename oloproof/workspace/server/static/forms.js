// A form with `data-asks` puts that question first, and no form is sent twice by a double click.
const RESEND_MS = 5000;
const question = document.getElementById("question");
const sentAt = new WeakMap();
let agreed = null;

function ask(form, button) {
  document.getElementById("question-words").textContent = form.dataset.asks;
  question.querySelector('[value="yes"]').textContent = button.textContent;
  question.returnValue = "";
  question.onclose = () => {
    if (question.returnValue !== "yes") return;
    agreed = form;
    form.requestSubmit(button);
  };
  question.showModal();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (event.timeStamp - sentAt.get(form) < RESEND_MS) {
    event.preventDefault();
  } else if (form.dataset.asks && agreed !== form) {
    event.preventDefault();
    ask(form, event.submitter);
  } else {
    agreed = null;
    sentAt.set(form, event.timeStamp);
  }
});
