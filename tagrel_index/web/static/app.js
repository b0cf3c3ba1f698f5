import { act } from "./actions.js";
import { choose } from "./choosing.js";
import { complete } from "./completion.js";
import { judge } from "./judging.js";
import { keepLive } from "./live.js";
import { resend } from "./outbox.js";
import { search } from "./search.js";
import { upload } from "./upload.js";

for (const start of [act, complete, search, choose, judge, resend, upload, keepLive]) start();
