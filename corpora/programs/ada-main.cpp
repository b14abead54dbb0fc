// Parses each argument as a URL with ada, changes it, and prints its parts.
#include <cstdio>
#include <string>

#include "ada.h"

int main(int count, char **arguments) {
  for (int at = 1; at < count; at++) {
    auto url = ada::parse<ada::url_aggregator>(arguments[at]);
    if (!url) {
      std::puts("not a URL");
      continue;
    }
    url->set_port("8080");
    url->set_pathname("/a b/../c");
    ada::url_search_params query(url->get_search());
    query.append("page", "2 of 3");
    query.sort();
    std::printf("%s %s\n", std::string(url->get_href()).c_str(), query.to_string().c_str());
  }
}
