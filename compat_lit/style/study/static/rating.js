import { byId, post, showQuestion, step } from "./rating-question.js";

let rater, sheet, questions, choices, position;

function showOnly(section) {
  for (const id of ["welcome", "asking", "pause"]) byId(id).hidden = id !== section;
}

function pause(message, more) {
  byId("message").textContent = message;
  byId("more").hidden = !more;
  showOnly("pause");
  byId("more").focus();
}

async function goTo(next) {
  await showQuestion(questions[next], choices[next]);
  position = next;
  Object.assign(byId("progress"), { max: questions.length, value: position });
  byId("count").textContent = `${position + 1} of ${questions.length}`;
  byId("back").disabled = position === 0;
  showOnly("asking");
}

byId("rater").value = sessionStorage.rater ?? "";

byId("welcome").onsubmit = byId("more").onclick = step(async () => {
  rater = sessionStorage.rater = byId("rater").value;
  const batch = await post("batch", { rater });
  if (batch.finished) return pause("The study is finished.", false);
  if (!batch.sheet) return pause("There is no batch for you at the moment.", true);
  ({ sheet, questions } = batch);
  choices = [...batch.choices];
  await goTo(choices.indexOf("."));
});

byId("L").onclick = byId("R").onclick = step(async (side) => {
  await post("answer", { rater, sheet, position, side });
  choices[position] = side;
  if (choices.includes(".")) await goTo(position + 1);
  else pause("Your answers are saved.", true);
});

byId("back").onclick = step(() => goTo(position - 1));
