from icl_noise.runs.main import main

if __name__ == "__main__":
    main()
