// Routes a support message. It reads one line of JSON for each case, and writes one back.
const readline = require("node:readline");

const TOPICS = { billing: /invoice|charge|refund|pay/i, shipping: /parcel|deliver|track|ship/i };

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const message = JSON.parse(line);
  const topic = Object.keys(TOPICS).find((name) => TOPICS[name].test(message)) ?? "other";
  console.log(JSON.stringify({ topic })); // anything else goes to console.error
});
