// The report's parts in words, for every format that has words. The results hold the job's text, unescaped.
#pragma once

#include "core/model/report.h"

namespace memcreep {

std::string BytesPhrase(int64_t bytes);
// "+212 ± 6 MiB per epoch", or whatever `unit` the job counts. Without rounds, per second or hour.
std::string RatePhrase(const Growth& growth, const std::string& unit);

std::string VerdictPhrase(const Report& report);  // What follows the verdict on the first line.
std::string LimitSentence(const Forecast& forecast,
                          const std::string& unit);  // Empty unless the peaks rise toward a limit.

// The lines under the verdict: the ending, the forecast, the ranks that differ.
std::vector<std::string> OutlookSentences(const Report& report);

std::string AmountPhrase(const Finding& finding, const std::string& unit);  // Its rate if it grows, else its size.
std::string CausePhrase(const Finding& finding);                            // "heap leak, main process"
std::string PlacePhrase(const Frame& frame, const Report& report);          // "train.py:61 in train_epoch"
std::string GroupPhrase(const GroupBalance& group, const Report& report);

// Why the rows of `ps` add up to more than the job holds. Empty where they roughly do not.
std::string RssSentence(const Balance& balance);

}  // namespace memcreep
