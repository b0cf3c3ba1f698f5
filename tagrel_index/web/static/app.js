import { act } from "./actions.js";
import { choose } from "./choosing.js";
import { complete } from "./completion.js";
import { draw } from "./drawing.js";
import { judge } from "./judging.js";
import { keepLive } from "./live.js";
import { resend } from "./outbox.js";
import { outline } from "./outlines.js";
import { summarise } from "./questions.js";
import { search } from "./search.js";
import { upload } from "./upload.js";

// `judge` may put back the cards of an earlier visit, so it runs before `choose` ticks them.
for (const start of [act, complete, search, judge, choose, outline, draw, resend, upload, summarise, keepLive]) start();
