// Encode with transformers.js: `node encode.cjs JOB.json ANSWER.json`.
const fs = require("node:fs");
const { AutoTokenizer, env } = require("@huggingface/transformers");

env.allowRemoteModels = false;

async function encode(folder, job) {
  const tokenizer = await AutoTokenizer.from_pretrained(folder);
  const answer = { ids: job.texts.map((text) => tokenizer.encode(text)) };
  const templateFile = `${folder}/chat_template.jinja`;
  if (fs.existsSync(templateFile)) {
    answer.chat = tokenizer.apply_chat_template(job.messages, {
      chat_template: fs.readFileSync(templateFile, "utf8"), // it doesn't look for this file
      add_generation_prompt: true,
      return_tensor: false,
      return_dict: false,
    });
  }
  return answer;
}

async function main(jobFile, answerFile) {
  const job = JSON.parse(fs.readFileSync(jobFile, "utf8"));
  const answers = [];
  for (const folder of job.folders) {
    answers.push(await encode(folder, job).catch((error) => ({ error: error.message })));
  }
  fs.writeFileSync(answerFile, JSON.stringify({ version: env.version, answers }));
}

main(...process.argv.slice(2));
