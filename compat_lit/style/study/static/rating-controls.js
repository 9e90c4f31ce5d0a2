import { byId, post, showQuestion, step } from "./rating-question.js";

const given = [];
let question;

async function next() {
  const { question: suggested, count, needed } = await post("suggestion");
  await showQuestion(suggested);
  question = suggested;
  const advice = count < needed ? `at least ${needed} needed` : `enough to begin; ${4 * needed} are harder to learn by heart`;
  byId("count").textContent = `${count} saved, ${advice}`;
  byId("back").disabled = !given.length;
}

byId("L").onclick = byId("R").onclick = step(async (side) => {
  const [anchor, left, right] = question;
  const triplet = side === "L" ? [anchor, left, right] : [anchor, right, left];
  await post("control", { triplet });
  given.push(triplet);
  await next();
});

byId("back").onclick = step(async () => {
  await post("control", { triplet: given.at(-1), keep: false });
  given.pop();
  await next();
});

byId("skip").onclick = step(next);
step(next)();
